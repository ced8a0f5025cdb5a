# GLC and a baseline with no channel. Run `python make_dataset.py` first, in this directory.
glc:
  run: GLC
  env: "speaker_listener:make"
  stop: {num_env_steps_sampled_lifetime: 120000}
  config:
    <<: &shared
      seed: 0
      share_weights: false
      head_layers: 2
      vf_loss_coeff: 2
      reward_weights: {reward: 0.1}
      # The episode length. All envs reset together, so a shorter fragment would bias each batch
      # towards one phase of the episode.
      rollout_fragment_length: 25
      num_envs_per_env_runner: 32
      train_batch_size: 800
      minibatch_size: 400
      num_epochs: 2
      min_sample_timesteps_per_iteration: 8000
      lr: [[0, 0.01], [120000, 0]]
      gamma: 0.8
      lambda: 0.7
      hidden_size: 64
    dataset: speaker_listener.parquet
    language_dim: 16
    language_weight: 0.05
    contrastive_weight: 0
    differentiable_channel: false
    listener: mean

no-comm:
  run: NoComm
  env: "speaker_listener:make"
  stop: {num_env_steps_sampled_lifetime: 120000}
  config: *shared
