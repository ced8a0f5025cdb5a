# LG-ToM on Urban Search and Rescue, under the published rules.
lg-tom-usar:
  run: LGToM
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
    entropy_coeff: [[0%, 0.04], [100%, 0.025]]
    gamma: 0.92
    lambda: 0.7
    hidden_size: 64
    vocabulary_size: 36
    # At the default, so many tokens are noise that their facts are vague.
    token_smoothing: 0.002
