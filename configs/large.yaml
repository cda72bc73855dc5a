# The TF1 tutorial's large model (Zaremba et al., 2014). Published test perplexity: 78.29.
init_scale: 0.04
learning_rate: 1.0
max_grad_norm: 10
num_layers: 2
num_steps: 35
hidden_size: 1500
max_epoch: 14
max_max_epoch: 55
keep_prob: 0.35
lr_decay: 1/1.15
batch_size: 20
vocab_size: 10000
