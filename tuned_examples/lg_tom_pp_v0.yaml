# LG-ToM on Predator-Prey with vision 0, where a predator sees only its own cell.
lg-tom-pp-v0:
  run: LGToM
  env: predator_prey
  stop: {num_env_steps_sampled_lifetime: 3000000}
  config:
    seed: 0
    env_config: {vision: 0}
    dataset: "builtin:pp_v0_llm"
    num_envs_per_env_runner: 512
    train_batch_size: 8192
    minibatch_size: 2048
    min_sample_timesteps_per_iteration: 32768
    lr: [[0%, 0.005], [100%, 0]]
    entropy_coeff: [[0%, 0.015], [100%, 0]]
    gamma: 0.99
    lambda: 0.9
    team_reward: 0.5
    hidden_size: 128
    vocabulary_size: 10
    # At the default, 5% of the sent tokens are noise, and a token's facts no longer name its patch.
    token_smoothing: 0.002
