# The quality of the tutorial's small model, from one epoch.
num_layers: 1
hidden_size: 256
tied_size: 128
init_scale: 0.2
unigram_bias: true

batch_size: 32
num_steps: 32
sampled_words: 1024

optimizer: adamw
learning_rate: 0.018
momentum: 0.5
weight_decay: 0.12
max_grad_norm: 16

max_max_epoch: 1
warmup_steps: 10
cooldown: 0.8
lr_decay: 1
