"""Loss terms. Each equation is a pure function of tensors, which a `LossTerm` calls on a batch."""
