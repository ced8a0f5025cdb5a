# GLC on Predator-Prey with vision 1.
glc-pp-v1:
  run: GLC
  env: predator_prey
  stop: {num_env_steps_sampled_lifetime: 1000000}
  config:
    seed: 0
    env_config: {vision: 1}
    dataset: "builtin:pp_v1_llm"
    num_envs_per_env_runner: 256
    train_batch_size: 4096
    minibatch_size: 1024
    min_sample_timesteps_per_iteration: 32768
    lr: [[0%, 0.007], [100%, 0]]
    entropy_coeff: [[0%, 0.02], [100%, 0]]
    hidden_size: 64
    language_dim: 64
    language_weight: 0.5
    reconstruction_weight: [[0%, 0.01], [100%, 0.1]]
    contrastive_weight: 0.01
