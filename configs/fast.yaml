# As good as 38 of the tutorial's large models together, in minutes.
num_layers: 1
cell: coupled_lstm
hidden_size: 288
tied_size: 176
gated_size: 128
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

input_keep_prob: 0.74
keep_prob: 0.93
projection_keep_prob: 0.88

optimizer: adamw
learning_rate: 0.01
projection_rate: 0.5
square_momentum: 0.999
embedding_damping: 1
weight_decay: 0.1
max_grad_norm: 16

max_max_epoch: 8
warmup_steps: 30
cooldown: 0.7
lr_decay: 1
