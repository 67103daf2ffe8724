# Settings for catch.py. A random policy catches about 2 fruit of 10.
env: Catch-v0
env_kwargs:
  basket_width: 0.2
  wind: 0.03
total_timesteps: 60_000
n_envs: 8
n_steps: 128
batch_size: 128
learning_rate: 2e-3
gamma: 0.9
