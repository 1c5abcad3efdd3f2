package main

import _ "github.com/contain/contain/readytls" // for --ready-http https://
