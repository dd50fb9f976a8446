"""lmlab beside its peers: `make bench`, or `make bench ONLY="step bpe"`."""
