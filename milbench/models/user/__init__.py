"""Finding, fingerprinting and adapting users' code."""

from milbench.models.base import Model
from milbench.models.user.estimators import UserEstimator
from milbench.models.user.modules import UserModule, is_bare_module


def as_model(estimator: object) -> Model:
    """One of ours as it is; anything else, class or object, wrapped."""
    if is_bare_module(estimator):
        return UserModule(template=estimator, arguments={})
    if isinstance(estimator, type):
        return estimator() if issubclass(estimator, Model) else UserEstimator(template=estimator, arguments={})
    if isinstance(estimator, Model):
        return estimator
    if not hasattr(estimator, "get_params"):
        return UserEstimator(template=estimator, arguments={})
    # An estimator in scikit-learn's style is built anew from its parameters, so that each fit can have its own seed.
    arguments = estimator.get_params(deep=False)
    seed = arguments.pop("random_state", None)
    return UserEstimator(
        template=type(estimator), arguments=arguments, random_state=seed if isinstance(seed, int) else 0
    )
