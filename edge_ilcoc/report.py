"""An evaluation as one HTML page that needs no network and runs no script."""

from __future__ import annotations

import base64
import io
from collections import Counter
from contextlib import suppress
from html import escape
from typing import TYPE_CHECKING

from PIL import Image

from . import photos
from .errors import PhotoError

if TYPE_CHECKING:
    from .evaluation import Evaluation, Outcome

MATRIX_CLASSES, MISTAKES, THUMBNAIL = 30, 24, 160
UNKNOWN = "<i>unknown</i>"
STYLE = """
:root { color-scheme: light dark; font: 15px/1.45 system-ui, sans-serif; }
body { max-width: 68rem; margin: 2rem auto; padding: 0 1rem; }
h2 { margin: 2.2rem 0 .2rem; } p, small, i { color: GrayText; }
.row { display: flex; flex-wrap: wrap; gap: 1rem; }
.figure { flex: 1 1 9rem; padding: .8rem 1rem; border-radius: .6rem; background: #8882; }
.figure b { display: block; font-size: 1.7rem; }
.scroll { overflow-x: auto; } table { border-collapse: collapse; }
td { min-width: 1.9rem; height: 1.9rem; text-align: center; border: 1px solid #8883; }
th { font-weight: 400; text-align: right; padding: 0 .5rem; white-space: nowrap; }
thead th { vertical-align: bottom; text-align: center; padding: .4rem 0; }
thead span { writing-mode: vertical-rl; rotate: 180deg; }
figure { margin: 0; width: 160px; overflow-wrap: anywhere; }
img { width: 160px; height: 160px; object-fit: contain; background: #8882; border-radius: .4rem; }
svg text { fill: currentColor; font-size: 12px; text-anchor: middle; }
"""


def page(result: Evaluation) -> str:
    cards = "".join(f'<div class="figure"><b>{value:.1%}</b>{name}</div>' for name, value in result.headlines.items())
    learned = sum(each.learned for each in result.outcomes)
    caveat = f" {learned} of them were used for teaching, which flatters these figures." if learned else ""
    wrong = [each for each in result.outcomes if not each.right]
    wrong.sort(key=lambda each: (each.prediction.label is None, -each.prediction.confidence))
    return f"""<!doctype html>
<html lang="en"><meta charset="utf-8"><meta name="viewport" content="width=device-width">
<meta http-equiv="Content-Security-Policy" content="default-src 'none'; img-src data:; style-src 'unsafe-inline'">
<title>edge-ilcoc evaluation</title><style>{STYLE}</style>
<h1>Evaluation</h1><p>{len(result.outcomes)} photos.{caveat}</p><div class="row">{cards}</div>
<h2>Confusion matrix</h2>{_matrix(result)}
<h2>Reliability</h2><p>Honest confidence lies on the diagonal. A larger dot is more photos.</p>{_reliability(result)}
<h2>Worst mistakes</h2><p>{min(len(wrong), MISTAKES)} of {len(wrong)}, the most confident first.</p>
<div class="row">{"".join(map(_mistake, wrong[:MISTAKES]))}</div></html>
"""


def _name(label: str | None) -> str:
    return UNKNOWN if label is None else escape(label)


def _matrix(result: Evaluation) -> str:
    counts = Counter((each.truth, each.prediction.label) for each in result.outcomes)
    totals, taught, recall = (
        Counter(each.truth for each in result.outcomes),
        {each.truth for each in result.known},
        result.recall,
    )
    rows = sorted(sorted(recall, key=recall.__getitem__)[:MATRIX_CLASSES], key=lambda name: (name not in taught, name))
    others = Counter(
        {label: count for (truth, label), count in counts.items() if truth in rows and label and label not in rows}
    )
    columns = [*(name for name in rows if name in taught), *(name for name, _ in others.most_common(10)), None]

    def cell(truth: str, label: str | None) -> str:
        colour = "34 160 90" if label == (truth if truth in taught else None) else "225 70 50"
        share = counts[truth, label] / totals[truth]
        return f'<td style="background: rgb({colour} / {0.8 * share**0.6:.2f})">{counts[truth, label] or ""}</td>'

    head = "".join(f"<th><span>{_name(label)}</span></th>" for label in columns)
    body = "".join(
        f"<tr><th>{_name(truth)}{'' if truth in taught else ' <i>untaught</i>'}</th>"
        f"{''.join(cell(truth, label) for label in columns)}<th>{recall[truth]:.0%}</th></tr>"
        for truth in rows
    )
    part = f" These are the {len(rows)} weakest of {len(recall)}." if len(rows) < len(recall) else ""
    return (
        f'<p>A row is a folder, and a column an answer.{part}</p><div class="scroll"><table>'
        f"<thead><tr><th></th>{head}<th>recall</th></tr></thead>{body}</table></div>"
    )


def _reliability(result: Evaluation) -> str:
    known = max(len(result.known), 1)
    dots = "".join(
        f'<circle cx="{300 * said:.1f}" cy="{300 - 300 * was:.1f}" r="{3 + 10 * (count / known) ** 0.5:.1f}"'
        f' fill="#3b82f6"><title>{count} photos: said {said:.0%}, right {was:.0%}</title></circle>'
        for said, was, count in result.reliability
    )
    ticks = "".join(
        f'<text x="{3 * n}" y="318">{n}%</text><text x="-20" y="{304 - 3 * n}">{n}%</text>' for n in (0, 50, 100)
    )
    return (
        '<svg viewBox="-60 -20 385 365" width="385" role="img" aria-label="Reliability plot">'
        f'<path d="M0 0H300V300H0ZM0 300L300 0" fill="none" stroke="#8888"/>{dots}{ticks}'
        '<text x="150" y="338">confidence</text>'
        '<text transform="translate(-48 150) rotate(-90)">share right</text></svg>'
    )


def _mistake(outcome: Outcome) -> str:
    prediction, data = outcome.prediction, io.BytesIO()
    if prediction.path:
        with suppress(PhotoError):
            image = Image.fromarray(photos.read(photos.Item(prediction.path, prediction.path), THUMBNAIL))
            image.thumbnail((THUMBNAIL, THUMBNAIL))
            image.save(data, "JPEG")
    confidence = f" {prediction.confidence:.0%}" if prediction.label is not None else ""
    return (
        f'<figure><img alt="" src="data:image/jpeg;base64,{base64.b64encode(data.getvalue()).decode()}">'
        f"<figcaption>{_name(outcome.truth)} → <b>{_name(prediction.label)}</b>{confidence}"
        f"<br><small>{escape(prediction.path or '')}</small></figcaption></figure>"
    )
