# The quality of the tutorial's large model, in minutes.
num_layers: 1
hidden_size: 384
tied_size: 192
shortcut: true
state_gate: true
init_scale: 0.1
unigram_bias: true

batch_size: 32
num_steps: 32
sampled_words: 1024

input_keep_prob: 0.8
keep_prob: 0.95
recurrent_keep_prob: 0.9
projection_keep_prob: 0.92

optimizer: adamw
learning_rate: 0.009
square_momentum: 0.999
embedding_damping: 0.5
weight_decay: 0.08
max_grad_norm: 16

max_max_epoch: 4
warmup_steps: 30
cooldown: 0.7
lr_decay: 1
