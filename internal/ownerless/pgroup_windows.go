package ownerless

import "github.com/contain/contain/internal/registry"

func endProcessGroup(registry.Record) {}
