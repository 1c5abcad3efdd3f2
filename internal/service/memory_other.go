//go:build unix && !linux

package service

func exposeToKills(uint64) (restore func()) { return func() {} }
