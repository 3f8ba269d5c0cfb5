"""JSON as a tree. A YAML parser would refuse some of what `gh` prints, and alter some."""

import json
import re

from os_sdlc.backlog.tree import Tree
from os_sdlc.mapfile.document import Value
from os_sdlc.mapfile.mistakes import Mistakes

_TOKEN = re.compile(r'"[^"\\]*+(?:\\.[^"\\]*+)*+"|[\[\]{}\n]|[^\s,:\[\]{}]+')


def is_json(text: str) -> bool:
    try:
        json.loads(text, parse_int=str)
    except (ValueError, RecursionError):
        return False
    return True


def documents_in(valid_json: str, mistakes: Mistakes) -> list[Value]:
    tree, line = Tree(mistakes), 1
    for found in _TOKEN.finditer(valid_json):
        token = found[0]
        if token == "\n":
            line += 1
        elif token[0] == '"':
            tree.add(Value(line, json.loads(token) if "\\" in token else token[1:-1]))
        elif token in "[{":
            tree.open(line)
        elif token in "]}":
            tree.close(is_list=token == "]")
        else:
            tree.add(Value(line, None if token == "null" else token))
    return tree.documents
