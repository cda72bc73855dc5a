# Well below the tutorial's large model, in under two hours on two cores.
num_layers: 1
hidden_size: 640
tied_size: 256
init_scale: 0.08
unigram_bias: true

batch_size: 32
num_steps: 32
sampled_words: 1024

input_keep_prob: 0.5
keep_prob: 0.75
projection_keep_prob: 0.75
word_keep_prob: 0.97
recurrent_keep_prob: 0.6

optimizer: adamw
learning_rate: 0.006
weight_decay: 0.04
max_grad_norm: 16

max_max_epoch: 35
warmup_steps: 100
cooldown: 0.7
lr_decay: 1
