# The TF1 tutorial's small model (Zaremba et al., 2014). Published test perplexity: 115.91.
init_scale: 0.1
learning_rate: 1.0
max_grad_norm: 5
num_layers: 2
num_steps: 20
hidden_size: 200
max_epoch: 4
max_max_epoch: 13
keep_prob: 1.0
lr_decay: 0.5
batch_size: 20
vocab_size: 10000
