"""Questions about the costs of a recording."""

import re
from collections import Counter


def find_rows(result, pattern):
    """Those whose op's name, without its namespace, has the pattern."""
    return [row for row in result.rows if re.search(pattern, row["op"].rpartition(".")[2])]


def count_flops(result, pattern):
    return sum(row["flops"] for row in find_rows(result, pattern))


def list_collectives(module):
    """Each one's kind and bytes, in order."""
    found = re.findall(r'bytes = (\d+) : i64, collective = "(\w+)"', module)
    return [(kind, int(size)) for size, kind in found]


def count_collectives(module):
    return Counter(kind for kind, _ in list_collectives(module))
