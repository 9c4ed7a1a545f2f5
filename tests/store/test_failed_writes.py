import pytest
import sqlalchemy as sa

from agentlens.core.errors import NoVerdict
from agentlens.store.database import connect


def test_a_write_after_a_failed_commit_is_no_verdict_and_names_the_first_cause(tmp_path):
    with pytest.raises(NoVerdict, match=r"FOREIGN KEY.*are kept"), connect(str(tmp_path / "db"), create=True) as db:
        db.exec_driver_sql("INSERT INTO experiments VALUES (1, '', '', 0, '', '')")
        db.exec_driver_sql("PRAGMA defer_foreign_keys = ON")
        db.exec_driver_sql("INSERT INTO baselines VALUES ('shop', 7)")
        with pytest.raises(sa.exc.IntegrityError):
            db.commit()
        db.exec_driver_sql("DELETE FROM baselines")
