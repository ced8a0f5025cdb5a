# glc_pp_v0 with messages of 8 bits, a quarter of the paper's.
glc-pp-v0-8bit:
  run: GLC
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
    language_dim: 64
    language_weight: 0.5
    reconstruction_weight: [[0%, 0.01], [100%, 0.1]]
    contrastive_weight: 0.01
    message_size: 8
