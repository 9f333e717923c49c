"""Files to arrays. Every reader raises `InputError` naming the file and the mend."""
