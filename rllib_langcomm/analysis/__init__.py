"""Analysis of a trained team's messages: one interaction record, and the metrics that read it."""
