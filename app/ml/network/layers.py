"""The forward and backward pass of a feed-forward network (Rumelhart, Hinton and Williams, 1986).

All parameters lie in one flat vector, which is what solvers see: every layer's weights, then every
layer's biases. Each function works in the precision of the arrays that it is given.
"""

from itertools import pairwise
from typing import Literal, NamedTuple

import numpy as np

from app.arrays import Array, Design, Matrix, Vector
from app.ml.kernel import kernel
from app.ml.optimize.losses import row_loss

Activation = Literal["relu", "tanh", "sigmoid"]


class Layer(NamedTuple):
    weights: Array  # (inputs, outputs)
    biases: Array  # (outputs,)


def weight_count(sizes: list[int]) -> int:
    """How many parameters come before the biases, which are never penalised."""
    return sum(inputs * outputs for inputs, outputs in pairwise(sizes))


def parameter_count(sizes: list[int]) -> int:
    return weight_count(sizes) + sum(sizes[1:])


def layers_of(parameters: Array, sizes: list[int]) -> list[Layer]:
    """Views of the flat vector. `sizes` runs from the features to the outputs."""
    layers = []
    weights_at, biases_at = 0, weight_count(sizes)
    for inputs, outputs in pairwise(sizes):
        weights = parameters[weights_at : weights_at + inputs * outputs].reshape(inputs, outputs)
        layers.append(Layer(weights, parameters[biases_at : biases_at + outputs]))
        weights_at += inputs * outputs
        biases_at += outputs
    return layers


def random_start(sizes: list[int], activation: Activation, random: np.random.Generator) -> Vector:
    """Glorot and Bengio's uniform start, which breaks the symmetry between units."""
    parameters = random.uniform(-1.0, 1.0, parameter_count(sizes))
    # A sigmoid is a quarter as steep as the others.
    gain = 4.0 if activation == "sigmoid" else 1.0
    *hidden, output = layers_of(parameters, sizes)
    for layer in hidden:
        bound = gain * np.sqrt(6.0 / sum(layer.weights.shape))
        layer.weights[:] *= bound
        layer.biases[:] *= bound
    output.weights[:] *= np.sqrt(6.0 / sum(output.weights.shape))
    output.biases[:] = 0.0
    return parameters


def forward(layers: list[Layer], activation: Activation, X: Design) -> list[Array]:
    """What each layer puts out. The last entry holds the raw scores."""
    outputs: list[Array] = []
    for weights, biases in layers:
        signal = (_activate(outputs[-1], activation) if outputs else X) @ weights
        signal += biases
        outputs.append(signal)
    return outputs


def backward(
    layers: list[Layer],
    activation: Activation,
    X: Design,
    outputs: list[Array],
    slopes: Array,
    gradient: list[Layer],
) -> None:
    """Fill `gradient`, summed over the rows, given the loss's `slopes` in the raw scores."""
    for index in reversed(range(len(layers))):
        inputs = outputs[index - 1] if index else X
        if isinstance(inputs, np.ndarray):
            np.matmul(inputs.T, slopes, out=gradient[index].weights)
        else:
            gradient[index].weights[:] = inputs.T @ slopes
        np.add.reduce(slopes, axis=0, out=gradient[index].biases)
        if index:
            slopes = np.dot(slopes, layers[index].weights.T)
            slopes *= _steepness(inputs, activation)


@kernel
def to_slopes(loss: int, positive: int, y: Vector, weights: Vector, scores: Matrix) -> float:
    """Sum the rows' weighted losses, and replace `scores` by that sum's slopes."""
    total = 0.0
    for row in range(len(y)):
        total += weights[row] * row_loss(loss, y[row], positive, scores[row])
        for output in range(scores.shape[1]):
            scores[row, output] *= weights[row]
    return total


def _activate(signal: Array, activation: Activation) -> Array:
    """In place."""
    if activation == "relu":
        np.maximum(signal, 0.0, out=signal)
    elif activation == "tanh":
        np.tanh(signal, out=signal)
    else:
        # The sigmoid by way of tanh, which cannot overflow.
        signal *= 0.5
        np.tanh(signal, out=signal)
        signal += 1.0
        signal *= 0.5
    return signal


def _steepness(output: Array, activation: Activation) -> Array:
    """An activation's derivative, from its own output."""
    if activation == "relu":
        return output > 0.0
    return 1.0 - output * output if activation == "tanh" else output * (1.0 - output)
