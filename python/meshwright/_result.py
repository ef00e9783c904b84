"""What every result can do."""

import copy
import difflib
import html
import json
from collections.abc import Iterable, Iterator
from typing import TYPE_CHECKING, Any

from meshwright import _pictures

_MOST_ROWS_SHOWN = 30


def _no_attribute(owner: object, name: str, known: Iterable[str]) -> AttributeError:
    near = difflib.get_close_matches(name, list(known), 1)
    return AttributeError(f"{type(owner).__name__} has no '{name}'" + (f"; did you mean '{near[0]}'?" if near else ""))


class Record(dict[str, Any]):
    """A dict within a result, whose keys are attributes too."""

    if not TYPE_CHECKING:

        def __getattr__(self, name):
            if name in self:
                return self[name]
            raise _no_attribute(self, name, self)


def _wrapped(value: Any) -> Any:
    if isinstance(value, dict):
        return Record({key: _wrapped(item) for key, item in value.items()})
    return [_wrapped(item) for item in value] if isinstance(value, list) else value


def scalars(row: dict[str, Any]) -> dict[str, Any]:
    """The row's numbers, flags and text."""
    return {key: value for key, value in row.items() if not isinstance(value, dict | list)}


class Result:
    """The answer to a request. Each key that the command's `--json` gives is an attribute.

    A key that this request can give, but did not for this job, is None.
    """

    def __init__(self, keys: dict[str, Any], text: str = "", possible: Iterable[str] = ()) -> None:
        self._keys = keys
        self._text = text
        self._possible = frozenset(possible)

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_"):
            raise AttributeError(name)
        if name in self._keys:
            return self.__dict__.setdefault(name, _wrapped(self._keys[name]))
        if name in self._possible:
            return None
        raise _no_attribute(self, name, self._keys)

    def __getitem__(self, key: str) -> Any:
        return _wrapped(self._keys[key])

    def __contains__(self, key: object) -> bool:
        return key in self._keys

    def __iter__(self) -> Iterator[Any]:
        return iter(self._keys)

    def __dir__(self) -> list[str]:
        return sorted({*super().__dir__(), *self._keys})

    def to_dict(self) -> dict[str, Any]:
        """A copy of the keys, as `--json` prints them."""
        return copy.deepcopy(self._keys)

    def to_pandas(self, key: str | None = None) -> Any:
        """A DataFrame of the result's main table, or of the list under `key`."""
        try:
            import pandas
        except ImportError as error:
            raise ImportError("to_pandas needs pandas: pip install pandas") from error
        if key is None:
            return pandas.DataFrame(self._rows())
        table = self._keys[key]
        return pandas.DataFrame([table] if isinstance(table, dict) else table)

    def __repr__(self) -> str:
        return self._text.rstrip("\n") or f"{type(self).__name__}({json.dumps(self._keys, indent=2)})"

    def _rows(self) -> list[dict[str, Any]]:
        """The main table: the first list of maps among the usual ones, else the result's own figures."""
        for key in ("results", "link_times", "verdicts", "by_rank", "runs", "devices", "tensors", "kinds"):
            rows = self._keys.get(key)
            if isinstance(rows, list):
                return [scalars(row) for row in rows]
        return [scalars(self._keys)]

    def _figures(self) -> str:
        """The pictures, as SVG."""
        return ""

    def _repr_html_(self) -> str:
        rows = self._rows()
        words = f"<details><summary>Report</summary><pre>{html.escape(self._text)}</pre></details>"
        notes = "".join(f"<p>{html.escape(note)}</p>" for note in self._keys.get("notes") or ())
        return self._figures() + _pictures.table(rows, _MOST_ROWS_SHOWN) + notes + (words if self._text else "")
