_target_: twinstep.models.game.Game
name: game
compiled: true
logs_per_decade: 20
diagnostics: false
