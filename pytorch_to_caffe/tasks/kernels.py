"""The last step of each task, for one sample. Those that ``host.py`` needs are copied into it.

Each uses nothing but NumPy. Boards have old versions of both
Python and NumPy, so there is no recent syntax here, and there are no annotations.
"""
# mypy: allow-untyped-defs

import numpy as np


def top_classes(scores, top):
    """List the best classes with the model's own scores. Of equal ones the first wins."""
    scores = scores.ravel()
    best = np.argsort(-scores, kind="stable")[:top]
    return [{"class": int(number), "score": float(scores[number])} for number in best]


def label_map(values, form, axis, threshold):
    """Give each pixel's class, without axes of size 1. Of equal scores the first class wins."""
    if form == "scores":
        values = values.argmax(axis)
    elif form == "mask":
        values = values > threshold
    return np.rint(np.nan_to_num(values)).astype(np.int32).squeeze()


def greedy_text(scores, axis, blank, alphabet):
    """Decode greedily. Without an alphabet, the string lists the classes' numbers."""
    best = scores.argmax(axis).ravel()
    read = best[(best != blank) & (best != np.append(-1, best[:-1]))]
    return "".join(alphabet[number] for number in read) if alphabet else " ".join(map(str, read))


def unit_vector(vector):
    """Give the vector at length 1. One of zeros stays as it is."""
    vector = vector.ravel().astype(np.float64)
    return (vector / (np.linalg.norm(vector) or 1)).astype(np.float32)


def box_rows(values, layout):
    """Give an output with one row for each box."""
    return values[0].T if layout == "yolov8" else values.reshape(values.shape[1], -1)


def box_columns(boxes, scores, layout, first_class):
    """Give each box's four numbers, its objectness if it has one, and its scores."""
    scores, start = box_rows(scores, layout), {"yolov5": 5, "yolov8": 4}.get(layout, 0)
    objectness = scores[:, 4 : 4 + (layout == "yolov5")]
    return box_rows(boxes, layout)[:, :4], objectness, scores[:, start + first_class :]


def overlaps(box, others):
    """Give the IoU of a box with each of the others."""
    sides = np.minimum(box[2:], others[:, 2:]) - np.maximum(box[:2], others[:, :2])
    shared = sides.clip(0).prod(1)
    union = (box[2:] - box[:2]).prod() + (others[:, 2:] - others[:, :2]).prod(1) - shared
    return np.divide(shared, union, out=np.zeros_like(shared), where=union > 0)


def candidates(by_class, objectness, score, per_class):
    """List the rows, the classes and the scores that go into NMS, the best first."""
    factor, least = objectness.prod(1), np.float32(score)
    if per_class:
        rows, classes = np.nonzero(by_class * factor[:, None] > least)
    else:
        rows = np.flatnonzero(by_class.max(1) * factor > least)
        classes = by_class[rows].argmax(1)
    scores = by_class[rows, classes] * factor[rows]
    order = np.argsort(-scores, kind="stable")
    for number in np.unique(classes) if per_class else ():
        order = np.delete(order, np.flatnonzero(classes[order] == number)[per_class:])
    return rows[order], classes[order], scores[order]


def detections(boxes, scores, layout, first_class, box_format, scale, score, iou, most, per_class):
    """List the boxes after NMS, the best first, as corners in the input's pixels."""
    boxes, objectness, by_class = box_columns(boxes, scores, layout, first_class)
    order, classes, scores = candidates(by_class, objectness, score, per_class)
    near, far = boxes[order, :2], boxes[order, 2:]
    if box_format == "cxcywh":
        near, far = near - far / 2, near + far / 2
    corners = np.hstack([near, far]) * np.tile(np.float32(scale), 2)
    classes = classes + first_class
    left, found = np.arange(len(order)), []  # type: ignore[var-annotated]
    while len(left) and len(found) < most:
        best, left = left[0], left[1:]
        is_same = overlaps(corners[best], corners[left]) > np.float32(iou)
        left = left[~(is_same & (classes[left] == classes[best]))]
        box = corners[best].tolist()
        found.append({"box": box, "score": float(scores[best]), "class": int(classes[best])})
    return found
