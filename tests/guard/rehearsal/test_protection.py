"""A rehearsal leaves the checkpoints that it finds as they are."""

import pytest
import torch
from safetensors.torch import save_file

NEW = "new = {'w': torch.ones(2).cuda()}\n"
LOAD = "torch.load('best.pt')"


@pytest.mark.parametrize(
    ("write", "read"),
    [
        ("torch.save(new, 'best.pt')", LOAD),
        ("torch.save(new, f=os.path.abspath('link'))", LOAD),
        ("torch.save(new, 'no_suffix')", "torch.load(open('no_suffix', 'rb'))"),
        ("with open('no_suffix', 'wb') as file: torch.save(new, file)", "torch.load('no_suffix')"),
        ("torch.save(new, 'draft'); os.replace('draft', 'best.pt')", LOAD),
        ("torch.save(new, 'last.pt'); import shutil; shutil.copyfile('last.pt', 'best.pt')", LOAD),
        ("os.remove('best.pt'); torch.save(new, 'best.pt')", LOAD),
        ("os.rename('best.pt', 'no_suffix'); torch.save(new, 'best.pt')", LOAD),
        (
            "import shutil; shutil.rmtree('run'); os.makedirs('run'); torch.save(new, 'run/a.pt')",
            "torch.load('run/a.pt')",
        ),
        (
            "import safetensors.torch as st; st.save_file(new, 'model.safetensors')",
            "st.load_file('model.safetensors', device='cuda')",
        ),
    ],
)
def test_an_existing_checkpoint_stays_and_reads_follow_the_write(rehearse, tmp_path, write, read):
    (tmp_path / "run").mkdir()
    for name in ("best.pt", "no_suffix", "run/a.pt"):
        torch.save({"w": torch.zeros(2), "name": name}, tmp_path / name)
    save_file({"w": torch.zeros(2)}, tmp_path / "model.safetensors")
    (tmp_path / "link").symlink_to("best.pt")
    before = {path: path.read_bytes() for path in tmp_path.rglob("*") if path.is_file()}

    done = rehearse(f"{NEW}{write}\nprint({read}['w'])")

    assert done.out == "tensor([1., 1.], device='cuda:0')\n", done.err
    assert {path: path.read_bytes() for path in before} == before
    assert "was not overwritten: the new one is" in done.err


def test_other_files_are_written_and_removed_as_usual(rehearse, tmp_path):
    (tmp_path / "notes.bin").write_bytes(b"old")
    rehearse(f"""
        {NEW}
        open("notes.bin", "wb").write(b"new")
        for name in ("kept.pt", "gone.pt", "gone.pt", "moved.pt"):
            torch.save(new, name)
        os.remove("gone.pt")
        torch.save({{"w": "latest"}}, "moved.pt")
        os.rename("moved.pt", "final.pt")
    """)
    assert (tmp_path / "notes.bin").read_bytes() == b"new"
    assert sorted(path.name for path in tmp_path.glob("*.pt")) == ["final.pt", "kept.pt"]
    assert torch.load(tmp_path / "final.pt") == {"w": "latest"}


def test_trackers_are_off_unless_the_user_set_them(rehearse):
    source = "print(os.environ['WANDB_MODE'])"
    assert rehearse(source).out == "disabled\n"
    assert rehearse(source, environment={"WANDB_MODE": "offline"}).out == "offline\n"
