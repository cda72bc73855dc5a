# The lowest perplexity, for those who can wait.
num_layers: 1
cell: coupled_lstm
hidden_size: 672
tied_size: 256
gated_size: 192
shortcut: true
state_gate: true
mogrifier_rounds: 3
trace_decay: 0.98
init_scale: 0.08
unigram_bias: true
neighbour_init: 0.12

batch_size: 32
num_steps: 32
sampled_words: 2048
shuffle_blocks: 2000

input_keep_prob: 0.52
keep_prob: 0.87
state_keep_prob: 0.77
projection_keep_prob: 0.82
word_keep_prob: 0.965
softmax_temperature: 1.08

optimizer: adamw
learning_rate: 0.0065
projection_rate: 0.5
square_momentum: 0.9999
embedding_damping: 0.5
weight_decay: 0.06
max_grad_norm: 16

max_max_epoch: 64
warmup_steps: 100
cooldown: 1
lr_decay: 1
