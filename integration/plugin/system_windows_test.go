package plugin_test

// oddValue is as far from plain text as a variable gets on this system.
const oddValue = "two\nlines=\u00e9\U0001F600"
