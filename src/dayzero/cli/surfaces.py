"""The commands that start from items."""

from typing import Annotated

from typer import Option

from dayzero.base.files import check_writable
from dayzero.cli.commands import At, Context, TableOut, load_with, write_blocks
from dayzero.cli.list_rules import Boost, Diversity, MaxAge, MaxPer, Where, rule_options
from dayzero.cli.options import Model, NewItems, key_values


def similar(
    model: Model,
    item: Annotated[list[str] | None, Option(metavar="ID", help="Repeat for a basket. Default: each item.")] = None,
    k: Annotated[int, Option("-k", min=1, help="Items in each list.")] = 10,
    items: NewItems = None,
    context: Context = None,
    at: At = None,
    where: Where = None,
    max_age: MaxAge = None,
    max_per: MaxPer = None,
    diversity: Diversity = 0,
    boost: Boost = None,
    output: TableOut = None,
) -> None:
    """List the items that go with an item or a basket, or with each item of the catalogue."""
    check_writable(output, inputs=[model, items])
    recommender = load_with(model, items, None)
    options = rule_options(where, max_age, max_per, diversity, boost)
    options |= {"context": key_values(context, "--context"), "at": at}
    blocks = [recommender.similar(item, k, **options)] if item else recommender.similar_all(None, k, **options)
    write_blocks(blocks, output)


def audience(
    model: Model,
    item: Annotated[str, Option(metavar="ID")],
    k: Annotated[int, Option("-k", min=1, help="How many users.")] = 100,
    items: NewItems = None,
    context: Context = None,
    at: At = None,
    output: TableOut = None,
) -> None:
    """List the users who are likeliest to come back and take to an item."""
    check_writable(output, inputs=[model, items])
    recommender = load_with(model, items, None)
    write_blocks([recommender.audience(item, k, context=key_values(context, "--context"), at=at)], output)
