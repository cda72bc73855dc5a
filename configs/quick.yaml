# Better than the tutorial's small model, from one epoch.
num_layers: 1
cell: coupled_lstm
hidden_size: 160
tied_size: 144
gated_size: 96
shortcut: true
state_gate: true
trace_decay: 0.98
init_scale: 0.2
unigram_bias: true
neighbour_init: 0.22
topic_share: 0.35

batch_size: 32
num_steps: 32
sampled_words: 1024
shuffle_blocks: 2000

optimizer: adamw
learning_rate: 0.018
projection_rate: 0.4
momentum: 0.5
square_momentum: 0.999
embedding_damping: 0.5
weight_decay: 0.08
max_grad_norm: 16

max_max_epoch: 1
warmup_steps: 10
cooldown: 0.8
lr_decay: 1
