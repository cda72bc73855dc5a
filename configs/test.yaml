# A tiny model that ends in seconds, for checking an installation.
num_layers: 1
hidden_size: 16
vocab_size: 500
max_max_epoch: 1
