"""The Keras model. `model` and `fitted` import TensorFlow only when they are used."""
