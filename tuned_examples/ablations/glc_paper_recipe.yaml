# GLC as its paper trains it on Predator-Prey with vision 0: A2C with GAE, and raw embeddings.
# The paper names no optimiser, discount or lambda, so those are our choices.
glc-paper-recipe:
  run: GLC
  env: predator_prey
  stop: {num_env_steps_sampled_lifetime: 10000000}
  config:
    seed: 0
    env_config: {vision: 0}
    dataset: "builtin:pp_v0"
    policy_loss: a2c
    optimizer_name: adam
    lr: 0.001
    gamma: 0.99
    lambda: 0.95
    num_envs_per_env_runner: 25
    rollout_fragment_length: 20
    train_batch_size: 500
    minibatch_size: 500
    hidden_size: 128
    head_layers: 0
    message_size: 32
    language_dim: 256
    whiten: false
    centre_values: false
    rehearsal: 0
    language_weight: 0.5
    reconstruction_weight: [[0%, 0.01], [100%, 0.1]]
    contrastive_weight: 0.1
    contrastive_limit: 1500
