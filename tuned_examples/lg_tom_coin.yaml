# LG-ToM on the Coin Game, with a network and a reward for each agent.
lg-tom-coin:
  run: LGToM
  env: coin_game
  stop: {num_env_steps_sampled_lifetime: 3000000}
  config:
    seed: 0
    dataset: "builtin:coin_game_llm"
    num_envs_per_env_runner: 256
    train_batch_size: 4096
    minibatch_size: 1024
    min_sample_timesteps_per_iteration: 32768
    lr: [[0%, 0.007], [100%, 0]]
    entropy_coeff: [[0%, 0.02], [100%, 0]]
    hidden_size: 64
    vocabulary_size: 10
    language_dim: 32
    # At the default, so many tokens are noise that their facts are vague.
    token_smoothing: 0.002
