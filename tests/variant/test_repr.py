import workbench as wb


def test_a_variant_shows_no_key_or_password():
    config = {"api_key": "made-up", "db": "postgresql://me:hunter2@host/shop", "k": 3}
    variant = wb.Variant(config=config, context={"token": "also-made-up"})
    assert str(variant) == repr(variant)
    assert repr(variant) == (
        "Variant(config={'api_key': '***', 'db': 'postgresql://me:***@host/shop', 'k': 3}, "
        "context={'token': '***'})"
    )
    assert variant.config == config
