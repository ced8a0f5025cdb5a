# GLC on Urban Search and Rescue, under the published rules.
glc-usar:
  run: GLC
  env: usar
  stop: {num_env_steps_sampled_lifetime: 1500000}
  config:
    seed: 0
    env_config: {rules: reference}
    dataset: "builtin:usar_llm"
    num_envs_per_env_runner: 256
    train_batch_size: 4096
    minibatch_size: 1024
    min_sample_timesteps_per_iteration: 32768
    lr: [[0%, 0.01], [100%, 0]]
    # Not to 0, or a team may never inspect, and so never say what a bomb needs.
    entropy_coeff: [[0%, 0.04], [100%, 0.025]]
    gamma: 0.92
    lambda: 0.7
    hidden_size: 64
    language_dim: 128
    language_weight: 1.0
    reconstruction_weight: [[0%, 0.01], [100%, 0.1]]
    contrastive_weight: 0.003
