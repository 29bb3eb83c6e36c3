import pytest

from dnrcli.errors import UsageError
from dnrcli.workflows.score import predict


def test_an_unknown_leaderboard_is_refused_before_the_model_is_read(tmp_path):
    with pytest.raises(UsageError, match=r"no leaderboard 'kaggle'\. Use mind or ebnerd"):
        predict(tmp_path / "model", tmp_path / "ranks.zip", submission="kaggle")
