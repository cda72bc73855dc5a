# The TF1 tutorial's medium model (Zaremba et al., 2014). Published test perplexity: 82.07.
init_scale: 0.05
learning_rate: 1.0
max_grad_norm: 5
num_layers: 2
num_steps: 35
hidden_size: 650
max_epoch: 6
max_max_epoch: 39
keep_prob: 0.5
lr_decay: 0.8
batch_size: 20
vocab_size: 10000
