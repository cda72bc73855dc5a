# Better than the tutorial's large model, in minutes.
num_layers: 1
hidden_size: 288
tied_size: 176
shortcut: true
state_gate: true
trace_decay: 0.98
init_scale: 0.1
unigram_bias: true
neighbour_init: 0.2

batch_size: 32
num_steps: 32
sampled_words: 1024
shuffle_blocks: 2000

input_keep_prob: 0.82
projection_keep_prob: 0.93

optimizer: adamw
learning_rate: 0.01
square_momentum: 0.999
embedding_damping: 1
weight_decay: 0.1
max_grad_norm: 16

max_max_epoch: 5
warmup_steps: 30
cooldown: 0.7
lr_decay: 1
