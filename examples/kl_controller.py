"""Holds a live run's KL near a target by retuning its learning rate.

Start `pposcope`, run this beside it, and watch the KL chart.
"""

from contextlib import suppress

from ppo_server.client import Client, RefusedError

TARGET_KL = 0.01

with Client() as scope:
    # The pace leaves time to answer each update before the next one is granted.
    run = scope.start("Pendulum-v1", name="KL controller", pace=4, n_steps=1024, gamma=0.9)
    for record in run.records():
        kl, rate = record.scalars["approx_kl"], record.scalars["learning_rate"]
        print(f"update {record.update:3}  KL {kl:.4f}  learning rate {rate:.2e}")
        # KL grows with about the square of the step, and one update's KL is noisy: go halfway.
        factor = min(max((TARGET_KL / max(kl, 1e-8)) ** 0.25, 0.5), 2)
        with suppress(RefusedError):  # The run may have ended meanwhile.
            run.retune(learning_rate=min(rate * factor, 0.01))
