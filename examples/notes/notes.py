"""A note keeper with a deliberate flaw. Do not use it."""

import subprocess


def count_words(name):
    done = subprocess.run("wc -w " + name, shell=True, capture_output=True, text=True)
    return done.stdout


def search(word, name):
    done = subprocess.run(["grep", "-e", word, "--", name], capture_output=True, text=True)
    return done.stdout
