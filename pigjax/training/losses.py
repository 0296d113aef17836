"""The training loss: cross-entropy, and between two students mutual learning."""

import jax
import jax.numpy as jnp
import optax


def mutual_loss(logits: jax.Array, labels: jax.Array, alpha: float) -> jax.Array:
    """The streams' losses added up, from logits [B, students, streams, classes] and labels [B].

    A student's loss is its cross-entropy plus KL(peer || student), in which the peer is a constant.
    A stream's is (1 - alpha) times the first student's plus alpha times the second's.
    """
    targets = jnp.broadcast_to(labels[:, None, None], logits.shape[:-1])
    losses = optax.softmax_cross_entropy_with_integer_labels(logits, targets)
    if logits.shape[1] == 2:
        own = jax.nn.log_softmax(logits)
        peer = jax.lax.stop_gradient(own[:, ::-1])
        losses += optax.losses.kl_divergence_with_log_targets(own, peer)
        losses *= jnp.array([[1 - alpha], [alpha]])
    return losses.mean(0).sum()
