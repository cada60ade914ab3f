import os
import shutil
import time
import tracemalloc

import pytest

from reactor.service import Tail
from tests import namespaces
from tests.helpers import nothing, open_fds, run_until

# Written by the first version that had positions. Never change them: programs have stored the like.
AFTER_ONE = "1:de0b6b3a7640000:2200f2.4.8-ce24bc50e2daf5f8.4-2b93bf7282cb10ba:."
IN_TWO_FILES = (
    "1:de0b6b3a7640000:2200f2.8.8-ce24bc50e2daf5f8.4-a4709dbc60a3f916"
    ":220103.6.b-a5fad7f4a47ed28b.6-5592d2b9fa31f9b2:."
)
BEFORE_ANY_FILE = "1:de0b6b3a7640000:."


@pytest.fixture
def log(tmp_path):
    return tmp_path / "app.log"


def append(path, data):
    with path.open("ab") as file:
        file.write(data)


def rotate(log, how):
    for number in range(len(list(log.parent.glob("app.log.[0-9]*"))), 0, -1):
        os.rename(f"{log}.{number}", f"{log}.{number + 1}")
    (os.rename if how == "rename" else shutil.copyfile)(log, f"{log}.1")
    log.write_bytes(b"")


def follow(loop, log, **options):
    lines = []
    return Tail(loop, log, lambda _, line: lines.append(line), **options).start(), lines


def rest(loop):
    while loop.run_once(0) or loop.run_once(0):
        pass


def read(loop, log, position=None):
    """All that there is from the position on, and the position after that."""
    tail, lines = follow(loop, log, from_start=True, position=position)
    tail.on_caught_up = Tail.stop
    run_until(loop, lambda: not tail.active)
    return b"".join(lines), tail.position


def test_positions_that_were_stored_by_the_first_version_are_read(loop, log):
    log.write_bytes(b"one\ntwo\n")
    assert read(loop, log, AFTER_ONE)[0] == b"two\n"
    rotate(log, "rename")
    append(log, b"three\nfour\n")
    assert read(loop, log, AFTER_ONE)[0] == b"two\nthree\nfour\n"
    assert read(loop, log, IN_TWO_FILES)[0] == b"four\n"
    assert read(loop, log, BEFORE_ANY_FILE)[0] == b"one\ntwo\nthree\nfour\n"


@pytest.mark.parametrize("form", ["{}\n", "\ufeff{}\r\n", " \t{} "])
def test_what_an_editor_puts_around_a_position_does_not_matter(loop, log, form):
    assert Tail(loop, log, nothing, position=form.format(AFTER_ONE)).position == AFTER_ONE


def test_a_position_that_is_malformed_or_cut_short_is_refused(loop, log):
    cut = [IN_TWO_FILES[:length] for length in range(len(IN_TWO_FILES))]
    for text in [
        *cut,
        "12",
        AFTER_ONE * 2,
        AFTER_ONE.upper(),
        AFTER_ONE + "\0",
        AFTER_ONE.replace(".4.", ".1."),
    ]:
        with pytest.raises(ValueError, match="position"):
            Tail(loop, log, nothing, position=text)
    with pytest.raises(ValueError, match="format 2"):
        Tail(loop, log, nothing, position="2" + AFTER_ONE[1:])
    with pytest.raises(TypeError, match="bytes"):
        Tail(loop, log, nothing, position=AFTER_ONE.encode())


def test_a_position_taken_in_the_callback_includes_that_line(loop, log):
    log.write_bytes(b"one\ntwo\nthree\nunfinished")
    positions = []
    with Tail(loop, log, lambda tail, _: positions.append(tail.position), from_start=True):
        rest(loop)
    assert [read(loop, log, each)[0] for each in positions] == [b"two\nthree\n", b"three\n", b""]


@pytest.mark.parametrize("first", [b"", b"old\n"])
@pytest.mark.parametrize("state", ["down", "paused", "busy"])
@pytest.mark.parametrize(
    "ways", ["rename", "copy", "rename rename rename", "copy copy copy", "copy copy rename"]
)
def test_no_line_is_lost_or_repeated_by_rotations_that_it_did_not_see(loop, log, ways, state, first):
    log.write_bytes(first)
    tail, lines = follow(loop, log, from_start=True)
    rest(loop)
    {"down": tail.stop, "paused": tail.pause, "busy": nothing}[state]()
    written = [first]
    for number, how in enumerate(ways.split()):
        written.append(b"line %d\n" % number)
        append(log, written[-1])
        os.utime(log, ns=(time.time_ns(),) * 2)  # As if the clock of files had ticked.
        rotate(log, how)
        os.utime(f"{log}.1", ns=(time.time_ns(),) * 2)
        if state == "paused":
            rest(loop)
    append(log, b"last\n")
    os.utime(log, ns=(time.time_ns(),) * 2)
    if state == "down":
        lines.append(read(loop, log, tail.position)[0])
    tail.resume()
    rest(loop)
    assert b"".join(lines) == b"".join(written) + b"last\n"


def test_another_file_with_the_same_inode_is_read_from_its_top(loop, log, caplog):
    log.write_bytes(b"one\n")
    position = read(loop, log)[1]
    log.write_bytes(b"new\nnewer\n")  # To a position, that is just what a reused inode looks like.
    assert read(loop, log, position)[0] == b"new\nnewer\n"
    assert "is gone" in caplog.text


def test_a_later_file_with_the_inode_of_an_empty_one_keeps_its_place(loop, log):
    log.touch()
    tail, _ = follow(loop, log)
    rotate(log, "rename")
    append(log, b"one\n")
    rest(loop)
    tail.stop()
    append(log, b"two\n")
    spare = log.with_name("app.log.1").rename(log.with_name("spare"))
    rotate(log, "rename")
    append(spare.replace(log), b"three\n")
    assert read(loop, log, tail.position)[0] == b"two\nthree\n"


def test_a_truncation_and_a_rename_during_a_pause_lose_nothing_at_a_restart(loop, log):
    log.write_bytes(b"old\n")
    os.utime(log, (1, 1))
    tail, _ = follow(loop, log)
    rest(loop)
    tail.pause()
    log.write_bytes(b"one\n")
    rotate(log, "rename")
    append(log, b"two\n")
    rest(loop)
    tail.stop()
    assert read(loop, log, tail.position)[0] == b"one\ntwo\n"


def test_a_copy_that_is_not_yet_followed_by_a_truncation_repeats_nothing(loop, log):
    log.touch()
    _, lines = follow(loop, log)
    rest(loop)
    append(log, b"one\n")
    shutil.copyfile(log, f"{log}.1")
    rest(loop)
    assert lines == [b"one\n"]
    log.write_bytes(b"two\n")
    rest(loop)
    assert lines == [b"one\n", b"two\n"]


def later(*paths):
    """As if the clock of files had ticked."""
    for path in paths:
        os.utime(path, ns=(time.time_ns(),) * 2)


@pytest.mark.parametrize("name", ["app.log.2.gz", "app.pid", "other"])
def test_a_stranger_with_the_inode_of_an_empty_log_is_not_read(loop, log, name):
    log.touch()
    position = read(loop, log)[1]
    log.rename(log.with_name(name)).write_bytes(b"strange\n")
    log.write_bytes(b"one\n")
    assert read(loop, log, position)[0] == b"one\n"


@pytest.mark.parametrize("name", ["app.log.1", "app.1.log", "app.log.old", "app.log-20300101"])
def test_an_empty_log_that_was_written_and_rotated_is_found(loop, log, name):
    log.touch()
    position = read(loop, log)[1]
    log.rename(log.with_name(name)).write_bytes(b"one\n")
    log.write_bytes(b"two\n")
    assert read(loop, log, position)[0] == b"one\ntwo\n"


@pytest.mark.parametrize("state", ["down", "paused", "busy"])
@pytest.mark.parametrize("copies", [1, 3])
def test_logs_that_all_begin_with_one_header_are_told_apart(loop, log, state, copies):
    log.write_bytes(written := b"header\n")
    tail, lines = follow(loop, log, from_start=True)
    rest(loop)
    {"down": tail.stop, "paused": tail.pause, "busy": nothing}[state]()
    for number in range(copies):
        append(log, line := b"line %d\n" % number)
        rotate(log, "copy")
        append(log, b"header\n")
        later(f"{log}.1", log)
        written += line + b"header\n"
    append(log, b"last\n")
    if state == "down":
        lines.append(read(loop, log, tail.position)[0])
    tail.resume()
    rest(loop)
    assert b"".join(lines) == written + b"last\n"


@pytest.mark.parametrize("first", [b"", b"header\n"])
@pytest.mark.parametrize("is_restarted", [False, True])
def test_what_was_rotated_before_the_start_is_not_taken_for_a_copy(loop, log, first, is_restarted):
    log.write_bytes(first)
    os.utime(log, (1, 1))
    log.with_name("app.log.1").write_bytes(first + b"written just after the rotation\n")
    os.utime(f"{log}.1", (2, 2))
    tail, lines = follow(loop, log)
    rest(loop)
    if is_restarted:
        tail.stop()
        tail, lines = follow(loop, log, position=tail.position)
    append(log, b"one\n")
    rest(loop)
    assert lines == [b"one\n"]


@pytest.mark.parametrize("first", [b"", b"old\n"])
def test_a_copy_without_a_truncation_repeats_nothing_at_a_restart(loop, log, first):
    log.write_bytes(first)
    position = read(loop, log)[1]
    append(log, b"one\n")
    later(shutil.copyfile(log, f"{log}.1"))
    append(log, b"two\n")
    assert read(loop, log, position)[0] == b"one\ntwo\n"


@pytest.mark.parametrize("name", ["app.log.old", "app.bak"])
def test_a_copy_that_is_written_over_the_one_before_repeats_nothing(loop, log, name):
    log.touch()
    _, lines = follow(loop, log)
    for number in range(0, 6, 2):
        append(log, b"%d\n" % number)
        rest(loop)
        append(log, b"%d\n" % (number + 1))
        later(shutil.copyfile(log, log.with_name(name)))
        log.write_bytes(b"")
        rest(loop)
    assert lines == [b"%d\n" % number for number in range(6)]


def test_a_punch_that_ends_just_before_a_saved_position_repeats_nothing(loop, log):
    log.write_bytes(b"x" * 8200 + b"\n")
    position = read(loop, log)[1]
    with log.open("r+b") as file:
        if not namespaces.punch(file.fileno(), 8192):
            pytest.skip("this file system cannot punch holes")
    append(log, b"new\n")
    assert read(loop, log, position)[0] == b"new\n"


def test_a_backup_is_not_taken_for_the_rotated_copy(loop, log):
    log.write_bytes(b"old\n")
    position = read(loop, log)[1]
    append(log, b"one\n")
    later(shutil.copyfile(log, f"{log}.bak"))
    append(log, b"two\n")
    rotate(log, "copy")
    later(f"{log}.1")
    assert read(loop, log, position)[0] == b"one\ntwo\n"


@pytest.mark.parametrize("turns", range(1, 5))
def test_a_backup_that_had_nothing_new_is_not_followed_after_a_restart(loop, log, turns):
    log.write_bytes(b"old\n")
    tail, lines = follow(loop, log, from_start=True)
    rest(loop)
    later(shutil.copyfile(log, log.with_suffix(".bak")))
    log.write_bytes(b"one\n")
    for _ in range(turns):
        loop.run_once(0)
    tail.stop()
    tail, more = follow(loop, log, position=tail.position)
    rest(loop)
    append(log, b"two\n")
    shutil.copyfile(log, log.with_suffix(".bak"))
    rest(loop)
    tail.stop()
    assert lines + more == [b"old\n", b"one\n", b"two\n"]


def test_a_backup_that_had_nothing_new_is_not_held_during_a_pause(loop, log):
    log.write_bytes(b"old\n")
    position = read(loop, log)[1]
    later(shutil.copyfile(log, log.with_suffix(".bak")))
    log.write_bytes(b"one\n")
    tail, lines = follow(loop, log, position=position)
    tail.pause()
    rest(loop)
    shutil.copyfile(log, log.with_suffix(".bak"))
    tail.resume()
    rest(loop)
    tail.stop()
    assert lines == [b"one\n"]


@pytest.mark.parametrize("name", ["app.bak", "app.log.old"])
def test_a_log_that_was_last_written_in_the_tick_of_its_copy_is_read(loop, log, name):
    log.write_bytes(b"old\n")
    position = read(loop, log)[1]
    copy = shutil.copyfile(log, log.with_name(name))
    log.write_bytes(b"one\n")
    rotate(log, "rename")
    tick = time.time_ns()
    for each in copy, f"{log}.1":
        os.utime(each, ns=(tick, tick))
    assert read(loop, log, position)[0] == b"one\n"


def test_a_paused_tail_holds_copies_that_are_compressed_meanwhile(loop, log):
    log.write_bytes(written := b"old\n" * 300)
    tail, lines = follow(loop, log, from_start=True)
    rest(loop)
    tail.pause()
    for number in range(3):
        append(log, more := b"line %d\n" % number * 300)
        written += more
        rotate(log, "copy")
        later(f"{log}.1")
        rest(loop)
        os.unlink(f"{log}.1")
    tail.resume()
    rest(loop)
    assert b"".join(lines) == written


def test_lines_that_a_truncation_took_unread_are_warned_of(loop, log, caplog):
    log.write_bytes(b"old\n")
    tail, lines = follow(loop, log, from_start=True)
    rest(loop)
    tail.pause()
    append(log, b"lost\n")
    rest(loop)
    log.write_bytes(b"new\n")
    tail.resume()
    rest(loop)
    assert lines == [b"old\n", b"new\n"]
    [warning] = caplog.messages
    assert "no copy has the 5 bytes" in warning


def test_a_paused_tail_holds_a_chunk_and_the_files_that_are_deleted_meanwhile(loop, log):
    line = b"x" * 999 + b"\n"
    log.write_bytes(line * 4000)
    sizes = []
    tail = Tail(loop, log, lambda tail, line: (sizes.append(len(line)), tail.pause()), from_start=True)
    tracemalloc.start()
    tail.start()
    for _ in range(3):
        rest(loop)
        log.unlink()
        log.write_bytes(line)
    rest(loop)
    assert tracemalloc.get_traced_memory()[0] < 400_000
    tracemalloc.stop()
    assert sizes == [1000]
    tail.callback = lambda _, line: sizes.append(len(line))
    before = len(open_fds())
    tail.resume()
    rest(loop)
    assert sizes == [1000] * 4003
    assert len(open_fds()) == before - 3


def test_a_long_line_takes_linear_time(loop, log):
    def cost(size):
        log.write_bytes(b"x" * size + b"\n")
        before = time.process_time()
        tail, lines = follow(loop, log, from_start=True, limit=size + 1)
        run_until(loop, lambda: lines)
        spent = time.process_time() - before
        tail.stop()
        return spent

    assert min(cost(16 << 20) for _ in range(2)) < 80 * cost(1 << 20)


def test_punching_out_old_blocks_repeats_nothing(loop, log):
    log.write_bytes(b"".join(b"%07d\n" % number for number in range(2000)))
    tail, lines = follow(loop, log)
    rest(loop)
    position = tail.position
    with log.open("r+b") as file:
        if not namespaces.punch(file.fileno(), 8192):
            pytest.skip("this user may not punch holes here")
    append(log, b"new\n")
    rest(loop)
    assert lines == [b"new\n"]
    assert read(loop, log, position)[0] == b"new\n"


def test_the_hole_that_a_writer_leaves_after_a_truncation_is_skipped(loop, log):
    with log.open("wb", 0) as writer:
        _, lines = follow(loop, log)
        writer.write(b"old\nunfinished")
        rest(loop)
        writer.truncate(0)
        writer.seek(1 << 36)
        writer.write(b"new\n\0kept\n")
        run_until(loop, lambda: len(lines) == 4)
    assert lines == [b"old\n", b"unfinished", b"new\n", b"\0kept\n"]


def test_the_tails_of_one_folder_share_a_listing_of_it(loop, tmp_path, monkeypatch):
    logs = [tmp_path / f"{number}.log" for number in range(100)]
    for each in logs:
        each.write_bytes(b"old\n")
    heard = [follow(loop, each)[1] for each in logs]
    for each in logs:
        each.write_bytes(b"newer\n")
    listings, scandir = [], os.scandir
    monkeypatch.setattr(os, "scandir", lambda path: listings.append(path) or scandir(path))
    monkeypatch.setattr("reactor.service._files.listing.file_time", lambda: time.time_ns() + 10**10)
    rest(loop)
    assert heard == [[b"newer\n"]] * 100
    assert len(listings) == 1


def test_only_a_regular_file_is_followed(loop, log):
    os.mkfifo(log)
    with pytest.raises(ValueError, match="not a regular file"):
        follow(loop, log)
