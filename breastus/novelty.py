def fit(model, images, split):
    return {}
