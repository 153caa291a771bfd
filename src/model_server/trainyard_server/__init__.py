"""The model server for scikit-learn, XGBoost, PyTorch, TensorFlow and ONNX."""
