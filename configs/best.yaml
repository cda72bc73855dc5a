# The lowest perplexity, for those who can wait.
num_layers: 1
hidden_size: 640
tied_size: 256
shortcut: true
state_gate: true
mogrifier_rounds: 3
trace_decay: 0.98
init_scale: 0.08
unigram_bias: true
neighbour_init: 0.12

batch_size: 32
num_steps: 32
sampled_words: 1024
shuffle_blocks: 2000

input_keep_prob: 0.52
keep_prob: 0.85
state_keep_prob: 0.75
projection_keep_prob: 0.7
word_keep_prob: 0.95
softmax_temperature: 1.04

optimizer: adamw
learning_rate: 0.0065
square_momentum: 0.9999
embedding_damping: 0.5
weight_decay: 0.06
max_grad_norm: 16

max_max_epoch: 48
warmup_steps: 100
cooldown: 0.7
lr_decay: 1
