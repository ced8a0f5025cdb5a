# LG-ToM on Urban Search and Rescue under the scout rules, where only Alpha can inspect a bomb.
lg-tom-usar-scout:
  run: LGToM
  env: usar
  stop: {num_env_steps_sampled_lifetime: 3000000}
  config:
    seed: 0
    env_config: {rules: scout}
    dataset: "builtin:usar_scout_llm"
    num_envs_per_env_runner: 256
    train_batch_size: 4096
    minibatch_size: 1024
    min_sample_timesteps_per_iteration: 32768
    lr: [[0%, 0.01], [100%, 0]]
    entropy_coeff: [[0%, 0.04], [100%, 0]]
    weight_decay: 0.1
    # Steps cost more than by default. The team then finishes sooner, but takes longer to learn.
    reward_weights: {correct_cuts: 0.1, destroyed: -0.2, step: -0.045}
    hidden_size: 64
    vocabulary_size: 36
    # At the default, so many tokens are noise that their facts are vague.
    token_smoothing: 0.002
