from app.ml.stored import Archive


def dump(value):
    return Archive(value).content()
