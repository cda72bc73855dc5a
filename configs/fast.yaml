# The quality of the tutorial's medium model, in minutes.
num_layers: 1
hidden_size: 384
tied_size: 192
init_scale: 0.1
unigram_bias: true

batch_size: 32
num_steps: 32
sampled_words: 1024

input_keep_prob: 0.75
keep_prob: 0.85
word_keep_prob: 0.95
recurrent_keep_prob: 0.8

optimizer: adamw
learning_rate: 0.008
weight_decay: 0.055
max_grad_norm: 16

max_max_epoch: 7
warmup_steps: 30
cooldown: 0.7
lr_decay: 1
