"""The padded weight matrix of Foo, Goh and Li: one hidden layer, a column for each node."""
