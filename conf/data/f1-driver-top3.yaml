# RelBench's driver-top3 (Robinson et al. 2024), on Ergast's Formula 1 tables (CC BY-NC-SA 3.0).
# Copy this file into the folder of those tables.
output: ../runs/f1-driver-top3
task: {kind: classification, positive: 1}
data:
  database: .
  until: 2010-01-01
  labels: {path: tasks/driver-top3.parquet, type: drivers, id: id, time: time, label: label, split: split}
  tables:
    circuits: {key: circuitId}
    constructors: {key: constructorId}
    drivers: {key: driverId}
    races: {key: raceId, time: date, references: {circuitId: circuits}}
    results: {key: resultId, time: date, references: &entry {raceId: races, driverId: drivers, constructorId: constructors}}
    qualifying: {key: qualifyId, time: date, references: *entry}
    standings: {key: driverStandingsId, time: date, references: {raceId: races, driverId: drivers}}
    constructor_results: {key: constructorResultsId, time: date, references: &team {raceId: races, constructorId: constructors}}
    constructor_standings: {key: constructorStandingsId, time: date, references: *team}
