"""The options of mutation. The rest loads only if one of them is given."""

import pytest

__all__ = ["pytest_addoption_of_mutation", "pytest_configure_mutation"]


@pytest.hookimpl(specname="pytest_addoption")
def pytest_addoption_of_mutation(parser: pytest.Parser) -> None:
    option = parser.getgroup("advisors").addoption
    option(
        "--advisors-mutate",
        action="store_true",
        help="After a green run, break one layer at a time and show what no test notices.",
    )
    option("--advisors-mutate-json", metavar="FILE", help="Write those mutants as JSON too.")
    option(
        "--advisors-mutate-fail-under",
        metavar="N",
        type=float,
        help="Fail if under N percent of the mutants were caught.",
    )
    parser.addini(
        "advisors_mutate_exempt",
        "Layers that need not change what a model or caller gets, and mutants to leave out, "
        "as Name:mutation.",
        type="args",
    )
    parser.addini(
        "advisors_mutate_timeout",
        "The seconds that a mutant may take, beyond ten times the test's usual time.",
        default="3",
    )


@pytest.hookimpl(specname="pytest_configure")
def pytest_configure_mutation(config: pytest.Config) -> None:
    option = config.option
    gated = option.advisors_mutate_fail_under is not None
    if option.advisors_mutate or option.advisors_mutate_json or gated:
        from pytest_advisors.plugin._mutation import LayersRun, Mutation

        config.pluginmanager.register(LayersRun())
        if not hasattr(config, "workerinput"):
            config.pluginmanager.register(Mutation(config))
