"""ONNX's RNN, GRU and LSTM operators, as a front end to `Network` and the engines."""

from rnnverify.onnx.operators import gru, lstm, rnn

__all__ = ["gru", "lstm", "rnn"]
